"""After one whole analysis, analyse again only what an edit can reach."""
