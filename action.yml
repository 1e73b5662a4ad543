name: graphsafe
description: Suggest or commit the safe fixes for TensorFlow code that fails as a graph
branding:
  icon: git-pull-request
  color: orange

inputs:
  mode:
    description: suggest, commit or pull-request
    default: suggest
  since:
    description: Keep to the findings introduced since this revision. Empty means all findings.
    default: ${{ github.event.pull_request.base.sha }}
  arguments:
    description: More flags and paths for `graphsafe bot`, separated by spaces
    default: ""
  fail-on-findings:
    description: Whether the step fails while findings remain
    default: "false"
  token:
    description: The token for GitHub's API. Pushes use the credentials of the checkout.
    default: ${{ github.token }}
  working-directory:
    description: The folder to run in
    default: .
  python-version:
    description: The Python that runs graphsafe. It must know the syntax of the code.
    default: "3.13"

outputs:
  commit:
    description: The commit with the fixes, if one is on origin
    value: ${{ steps.bot.outputs.commit }}
  pull-request:
    description: The number of the bot's pull request, if it has one
    value: ${{ steps.bot.outputs.pull-request }}
  patch:
    description: The path of the patch file, if the fixes could not be delivered otherwise
    value: ${{ steps.bot.outputs.patch }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # Without -I, Python would import a venv.py or a pip/ from the checkout. This Python finds its
    # own library only in a hosted runner's tool cache, so each step names the folder.
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        library="${PYTHON%/bin/*}/lib"
        echo "$library" >"$RUNNER_TEMP/graphsafe-library"
        export LD_LIBRARY_PATH="$library${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/graphsafe-venv"
        "$RUNNER_TEMP/graphsafe-venv/bin/python" -I -m pip install --quiet "${GITHUB_ACTION_PATH}[bot]"

    # Inputs arrive as variables, so that the shell never reads them as code.
    - id: bot
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        MODE: ${{ inputs.mode }}
        SINCE: ${{ inputs.since }}
        ARGUMENTS: ${{ inputs.arguments }}
        FAIL_ON_FINDINGS: ${{ inputs.fail-on-findings }}
      run: |
        if [ -f "$RUNNER_TEMP/graphsafe-library" ]; then
          export LD_LIBRARY_PATH="$(<"$RUNNER_TEMP/graphsafe-library")${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        fi
        read -r -d '' -a words <<<"$ARGUMENTS" || true
        status=0
        "$RUNNER_TEMP/graphsafe-venv/bin/graphsafe" bot "--mode=$MODE" ${SINCE:+"--since=$SINCE"} "${words[@]}" || status=$?
        if [ "$status" = 1 ] && [ "$FAIL_ON_FINDINGS" != true ]; then status=0; fi
        exit "$status"

    - if: ${{ !cancelled() && steps.bot.outputs.patch != '' }}
      uses: actions/upload-artifact@v6
      with:
        name: graphsafe-patch-${{ github.job }}
        path: ${{ steps.bot.outputs.patch }}
        overwrite: true
