"""Which model to report: fitting candidates, scoring them and ranking them."""
