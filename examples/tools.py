"""Tools for a small shop. Each is a plain function: its signature and docstring tell the model.

turnfold run "Where is order 1042?" --tools examples/tools.py
"""

_ORDERS = {
    1042: {"item": "kettle", "status": "shipped", "arrives": "Thursday"},
    1043: {"item": "teapot", "status": "being packed", "arrives": "Monday"},
}
_STOCK = {"kettle": 37, "teapot": 12}


def lookup_order(order_id: int) -> dict[str, str]:
    """Look up an order: its item, its status and when it arrives."""
    if order_id not in _ORDERS:
        raise LookupError(f"there is no order {order_id}")
    return _ORDERS[order_id]


def check_stock(product: str) -> int:
    """Count the units of a product in the warehouse."""
    return _STOCK.get(product.lower().removesuffix("s"), 0)
