"""`tiercel tune`: finds by trial the finest way to divide the tests that gives plain pytest's outcomes."""
