from dataclasses import dataclass


@dataclass(kw_only=True)
class Context:
    unit: str = "Celsius"
