# services.frit.worker: a worker of a farm. See docs/farm.md.
self: { config, lib, pkgs, utils, ... }:
let
  inherit (lib) mkOption types;
  cfg = config.services.frit.worker;
  state = "/var/lib/frit-worker";
  settings = (pkgs.formats.toml { }).generate "config.toml" cfg.settings;
  each = flag: map (value: "--${flag}=${toString value}");
  given = flag: value: each flag (lib.optional (value != null) value);
in
{
  options.services.frit.worker = {
    enable = lib.mkEnableOption "a frit farm worker";
    package = mkOption {
      type = types.package;
      default = self.packages.${pkgs.stdenv.hostPlatform.system}.default;
      defaultText = "the package of frit's flake";
      description = "The frit to run. Clients need the same version.";
    };
    farm = mkOption {
      type = types.str;
      example = "grpcs://farm.example:50051";
      description = "The farm's engine.";
    };
    caches = mkOption {
      type = types.nonEmptyListOf types.str;
      description = "The binary caches. The first is the farm's own, and gets the results.";
    };
    labels = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "gpu-amd" ];
      description = "What this host offers to `requires`.";
    };
    trust = mkOption {
      type = types.listOf types.str;
      default = [ ];
      description = "The public keys of the other workers.";
    };
    cores = mkOption {
      type = types.nullOr types.ints.positive;
      default = null;
      description = "How many cores steps may use; all by default.";
    };
    maxSize = mkOption {
      type = types.nullOr types.str;
      default = "100GiB";
      description = "The size that the store is kept within.";
    };
    emulate = lib.mkEnableOption "steps of the other architecture, under a static qemu";
    settings = mkOption {
      inherit (pkgs.formats.toml { }) type;
      default = { };
      description = "The worker's `config.toml`, for `devices` and `emulators`. All can read it.";
    };
    environmentFile = mkOption {
      type = types.nullOr types.str;
      default = null;
      description = "A file outside the Nix store that sets FRIT_TOKENS or FRIT_SIGNING_KEY.";
    };
  };

  config = lib.mkIf cfg.enable {
    users.groups.frit-worker = { };
    users.users.frit-worker = {
      isSystemUser = true;
      group = "frit-worker";
      extraGroups = [ "render" "video" ];
    };
    systemd.services.frit-worker = {
      description = "Frit farm worker";
      wantedBy = [ "multi-user.target" ];
      wants = [ "network-online.target" ];
      after = [ "network-online.target" ];
      path = lib.optional cfg.emulate pkgs.pkgsStatic.qemu-user;
      environment.XDG_CONFIG_HOME = "${state}/settings";
      # The folder stays writable, for the signing key that the first start makes.
      preStart = ''
        mkdir -p ${state}/settings/frit
        ln -sf ${settings} ${state}/settings/frit/config.toml
      '';
      serviceConfig = {
        ExecStart = utils.escapeSystemdExecArgs (
          [ (lib.getExe cfg.package) "worker" "--farm=${cfg.farm}" "--store=${state}/store" ]
          ++ each "cache" cfg.caches
          ++ each "label" cfg.labels
          ++ each "trust" cfg.trust
          ++ given "jobs" cfg.cores
          ++ given "max-size" cfg.maxSize
          ++ lib.optional cfg.emulate "--emulate"
        );
        EnvironmentFile = lib.optional (cfg.environmentFile != null) cfg.environmentFile;
        User = "frit-worker";
        StateDirectory = "frit-worker";
        StateDirectoryMode = "0700";
        Restart = "always";
        RestartSec = 5;
        # Only the worker gets SIGTERM, and lets its steps finish.
        KillMode = "mixed";
        TimeoutStopSec = "1h";
        Delegate = true;
        OOMPolicy = "continue";
        NoNewPrivileges = true;
        ProtectSystem = "full";
        ProtectHome = true;
      };
    };
  };
}
