{
  description = "A hermetic build and test runner for teams who build compilers and runtimes";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs = { self, nixpkgs }:
    let
      manifest = builtins.fromTOML (builtins.readFile ./Cargo.toml);
      forEachSystem = make: builtins.listToAttrs (map
        (system: { name = system; value = make nixpkgs.legacyPackages.${system}; })
        [ "x86_64-linux" "aarch64-linux" ]);

      package = pkgs: pkgs.rustPlatform.buildRustPackage {
        pname = manifest.package.name;
        version = manifest.workspace.package.version;
        src = self;
        cargoLock.lockFile = ./Cargo.lock;
        buildType = "dist";
        nativeBuildInputs = [ pkgs.installShellFiles ];
        # The rest of the tests start servers and sandboxes, which a Nix build cannot.
        cargoTestFlags = [ "--lib" ];
        postInstall = ''
          installShellCompletion --cmd frit \
            --bash <($out/bin/frit completions bash) \
            --fish <($out/bin/frit completions fish) \
            --zsh <($out/bin/frit completions zsh)
        '';
        meta = {
          description = manifest.package.description;
          license = [ pkgs.lib.licenses.mit pkgs.lib.licenses.asl20 ];
          mainProgram = "frit";
          platforms = pkgs.lib.platforms.linux;
        };
      };

      shell = pkgs: pkgs.mkShell {
        packages = [
          pkgs.cargo
          pkgs.clippy
          pkgs.rustc
          pkgs.rustfmt
          pkgs.git
          pkgs.micromamba
          pkgs.mypy
          pkgs.ninja
          pkgs.ruff
          pkgs.shellcheck
        ];
      };
    in
    {
      packages = forEachSystem (pkgs: { default = package pkgs; });
      devShells = forEachSystem (pkgs: { default = shell pkgs; });
      nixosModules = {
        serve = import ./packaging/nixos/serve.nix self;
        worker = import ./packaging/nixos/worker.nix self;
      };
    };
}
