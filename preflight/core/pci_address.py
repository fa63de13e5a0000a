"""PCI addresses, which each source writes in its own way."""

Slot = tuple[int, ...]  # (domain, bus, device)


def slot_of(address: str) -> Slot:
    """Parse an address. Sources pad it differently, and some omit the domain or the function."""
    return (0, *(int(part, 16) for part in address.partition(".")[0].split(":")))[-3:]


def address_of(slot: Slot) -> str:
    return "{:04x}:{:02x}:{:02x}.0".format(*slot)
