"""The methods. Each is one file: a frozen dataclass of parameters, what it learns, and how it scores."""
