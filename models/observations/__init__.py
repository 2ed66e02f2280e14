"""How recorded cells follow from the components."""
