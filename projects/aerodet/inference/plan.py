"""How an image is shown to the network: whole, in tiles, or both, and at what scale."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """How images of one kind are run. Equal plans compare and hash alike.

    Args:
        size: The long side to which the whole image is scaled, or 0 if only its tiles are looked at.
        tile: The side of a tile in the image's own pixels, or 0 for no tiles.
        tile_size: The side to which a tile is scaled.
        automatic: Whether it was chosen from the image, and departs from the model's plain size.
    """

    size: int
    tile: int = 0
    tile_size: int = 0
    automatic: bool = False

    def describe(self) -> str:
        """Return it in a few words, such as "tiles of 1,280 px, each scaled to 640 px"."""
        whole = f"the whole image at {self.size:,} px"
        if not self.tile:
            return whole
        scaled = "at their own scale" if self.tile == self.tile_size else f"each scaled to {self.tile_size:,} px"
        tiles = f"tiles of {self.tile:,} px, {scaled}"
        return f"{tiles}, and {whole}" if self.size else tiles
