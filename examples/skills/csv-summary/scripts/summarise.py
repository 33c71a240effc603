"""Print the row count of a CSV file, and a line about each of its columns."""

import csv
import sys
from decimal import Decimal, InvalidOperation


def describe(values: list[str]) -> str:
    try:
        numbers = [Decimal(value) for value in values]
        total = sum(numbers)
        mean = total / len(numbers)
        return f"total {total}, mean {mean:.2f}, min {min(numbers)}, max {max(numbers)}"
    except (InvalidOperation, ZeroDivisionError):
        return f"text, {len(set(values))} distinct"


def main(path: str) -> None:
    with open(path, newline="", encoding="utf-8-sig", errors="replace") as file:
        lines = [line for line in file if line.strip()]
    if not lines:
        sys.exit(f"{path} is empty")
    header, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    print(f"{len(rows)} rows")
    for index, name in enumerate(header):
        cells = [row[index].strip() for row in rows if index < len(row)]
        print(f"{name}: {describe([cell for cell in cells if cell])}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: summarise.py FILE.csv")
    try:
        main(sys.argv[1])
    except OSError as error:
        sys.exit(str(error))
