defmodule Hello do
  def main, do: IO.puts("hello, #{6 * 7}")
end
