"""Put the hooks into the program as it loads, and handle each call of one."""
