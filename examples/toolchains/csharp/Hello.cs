class Hello
{
    static void Main() => System.Console.WriteLine($"hello, {6 * 7}");
}
