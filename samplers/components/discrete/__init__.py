"""The discrete columns' part of a component."""
