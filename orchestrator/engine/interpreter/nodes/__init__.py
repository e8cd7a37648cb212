"""How each kind of node is entered and resumed."""
