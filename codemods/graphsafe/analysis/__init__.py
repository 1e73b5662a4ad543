"""Work out what is traced and what each expression holds, by abstract interpretation."""
