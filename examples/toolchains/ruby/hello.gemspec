Gem::Specification.new("hello", "1") do |gem|
  gem.summary = "Says hello"
  gem.authors = ["Frit"]
  gem.files = ["lib/hello.rb"]
end
