defmodule Hello.MixProject do
  use Mix.Project

  def project, do: [app: :hello, version: "1.0.0"]
end
