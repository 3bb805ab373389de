def customer(id: int) -> dict:
    return {"name": "张三", "email": "zhang@corp.example", "page": "https://corp.example/C/1"}


def mail(to: str, body: str = "Hello") -> str:
    return "sent"


def fetch(url: str) -> str:
    raise ValueError("no such page")


def refund(amount: int) -> str:
    return f"refunded {amount}"


def login(password: str) -> str:
    return f"welcome, {password}"


def close(ticket: int) -> str:
    return "closed"


def export() -> str:
    return "exported"
