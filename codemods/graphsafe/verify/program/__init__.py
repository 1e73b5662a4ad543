"""Run the owner's command on a version of the project, and compare two such runs whole."""
