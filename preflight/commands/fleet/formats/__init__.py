"""A fleet's formats. Each is the function `render(fleet, style)` in a file of its own."""

FORMATS = ("table", "json", "html")
