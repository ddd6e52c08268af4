# services.frit.serve: a binary cache over HTTP.
self: { config, lib, pkgs, utils, ... }:
let
  inherit (lib) mkOption types;
  cfg = config.services.frit.serve;
  secret = description: mkOption {
    type = types.nullOr types.str;
    default = null;
    description = "${description} Keep it outside the Nix store.";
  };
  # By the flag that takes each. systemd hands them over, so only root needs to read them.
  secrets = lib.filterAttrs (_: file: file != null) {
    read-tokens = cfg.readTokensFile;
    write-tokens = cfg.writeTokensFile;
    tls-cert = cfg.tlsCertFile;
    tls-key = cfg.tlsKeyFile;
  };
in
{
  options.services.frit.serve = {
    enable = lib.mkEnableOption "a frit binary cache";
    package = mkOption {
      type = types.package;
      default = self.packages.${pkgs.stdenv.hostPlatform.system}.default;
      defaultText = "the package of frit's flake";
      description = "The frit to run.";
    };
    address = mkOption {
      type = types.str;
      default = "127.0.0.1";
      example = "[::]";
      description = "The address to listen on.";
    };
    port = mkOption {
      type = types.port;
      default = 8484;
      description = "The port to listen on.";
    };
    openFirewall = lib.mkEnableOption "access to that port through the firewall";
    maxSize = mkOption {
      type = types.nullOr types.str;
      default = "200GiB";
      description = "The size that the cache is kept within.";
    };
    readTokensFile = secret "A file of tokens. With one, reading needs a token.";
    writeTokensFile = secret "A file of tokens that allow writing and reading.";
    tlsCertFile = secret "A certificate chain in PEM form, for HTTPS.";
    tlsKeyFile = secret "The certificate's private key in PEM form.";
  };

  config = lib.mkIf cfg.enable {
    networking.firewall.allowedTCPPorts = lib.optional cfg.openFirewall cfg.port;
    systemd.services.frit-serve = {
      description = "Frit binary cache";
      wantedBy = [ "multi-user.target" ];
      after = [ "network.target" ];
      serviceConfig = {
        ExecStart = utils.escapeSystemdExecArgs (
          [ (lib.getExe cfg.package) "serve" "/var/lib/frit-cache" ]
          ++ [ "--listen=${cfg.address}:${toString cfg.port}" ]
          ++ lib.optional (cfg.maxSize != null) "--max-size=${cfg.maxSize}"
          ++ map (flag: "--${flag}=/run/credentials/frit-serve.service/${flag}") (lib.attrNames secrets)
        );
        LoadCredential = lib.mapAttrsToList (flag: file: "${flag}:${file}") secrets;
        DynamicUser = true;
        StateDirectory = "frit-cache";
        Restart = "always";
        RestartSec = 2;
        CapabilityBoundingSet = "";
        PrivateDevices = true;
        ProtectHome = true;
        RestrictNamespaces = true;
      };
    };
  };
}
