name: Frit
description: Installs frit, prepares the runner for its sandbox, and runs it with a job summary.

inputs:
  command:
    description: >-
      What to run, such as `test shaders --locked`. Quotes group words, and nothing is expanded.
      Without it, frit is only installed, for later steps.
    default: ""
  version:
    description: The tag of a release, or `latest`. The default is the tag that `uses` names, or else `latest`.
    default: ""
  from:
    description: The URL or the folder that has a release's files, in place of this repository's releases.
    default: ""
  prepare:
    description: >-
      Whether to lift AppArmor's ban on user namespaces, with sudo, if that stops the sandbox.
      `auto` does so only on GitHub's own runners, which are thrown away.
    default: auto

runs:
  using: composite
  steps:
    - name: Install frit
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action/install.sh"'
      env:
        FROM: ${{ inputs.from }}
        VERSION: ${{ inputs.version }}
        ACTION_REF: ${{ github.action_ref }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
    - name: Prepare the runner
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action/prepare.sh"'
      env:
        PREPARE: ${{ inputs.prepare }}
    - name: Run frit
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action/run.sh"'
      env:
        COMMAND: ${{ inputs.command }}
