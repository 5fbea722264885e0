"""What a fit is given: its parameters, its rows and links, and what it holds out."""
