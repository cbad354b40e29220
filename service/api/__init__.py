"""Flask's views, their errors and keys, the contract and the pages."""
