# Evaluates the flake without nixpkgs: each name that it takes from there is a stand-in that records
# its arguments. This finds mistakes of our own, and says nothing of whether the package builds.
let
  names = list: builtins.listToAttrs (map (name: { inherit name; value = name; }) list);
  pkgs = names [
    "cargo" "clippy" "git" "installShellFiles" "micromamba" "mypy" "ninja" "ruff" "rustc" "rustfmt"
    "shellcheck"
  ] // {
    rustPlatform.buildRustPackage = arguments: arguments // { src = null; cargoLock = null; };
    mkShell = arguments: arguments;
    lib = { licenses = names [ "mit" "asl20" ]; platforms = names [ "linux" ]; };
  };
  nixpkgs.legacyPackages = { x86_64-linux = pkgs; aarch64-linux = pkgs; };
  self = (import ../../flake.nix).outputs { inherit self nixpkgs; };
in
assert self.packages.x86_64-linux.default.pname == "frit";
assert builtins.all builtins.isFunction (builtins.attrValues self.nixosModules);
builtins.deepSeq [ self.packages self.devShells ] true
