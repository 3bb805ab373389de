"""The shop's functions. The gateway runs them, so the agent needs no credentials for the shop."""


def refund(order_id: int, amount: int) -> str:
    """Refund part or all of an order."""
    return f"Refunded {amount} for order {order_id}."
