"""Whether a layer is still the one that a faster form was written for.

A faster form computes a layer's result without calling the layer. That is exact only while nobody has overridden
the layer's methods or put a hook on it.
"""

from torch import nn


def has_hooks(module: nn.Module) -> bool:
    """Return whether calling `module` runs a forward or backward hook of its own."""
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def inherits(part: object, method: str, *classes: type) -> bool:
    """Return whether `part.method` is that of one of `classes`, replaced neither by a subclass nor on `part`."""
    if method in part.__dict__:
        return False
    return any(isinstance(part, each) and getattr(type(part), method) is getattr(each, method) for each in classes)


def is_stock(module: nn.Module | None, *classes: type) -> bool:
    """Return whether `module` is of exactly one of `classes`, and calling it runs that class's `forward` alone."""
    if module is None or type(module) not in classes:
        return False
    return "forward" not in module.__dict__ and not has_hooks(module)
