def main() -> None:
    print("hello,", 6 * 7)
