"""One back end for each kind of device. Only workers load them; `core.vendors` lists them."""
