name: kernlens
description: Compare a pull request's model with its base by turns, and name the layer to blame.
branding:
  icon: activity
  color: blue

inputs:
  command:
    description: The shell command that runs the model in a loop. It runs in each of the two trees.
    required: true
  setup:
    description: A shell command to run once in each tree beforehand, such as a build.
    default: ""
  base:
    description: The commit to compare against.
    default: ${{ github.event.pull_request.base.sha }}
  fail-on:
    description: Fail if the step, or a layer, is proved slower by more than this percentage.
    default: ""
  strict:
    description: With fail-on, also fail if such a loss can't be ruled out.
    default: "false"
  max-time:
    description: The most seconds to measure for.
    default: "600"
  args:
    description: More flags for `kernlens ab`, such as `--depth 3`.
    default: ""
  python:
    description: A Python 3.11 or later for kernlens itself, which gets its own environment.
    default: python3

outputs:
  recordings:
    description: The folder with both sides' recordings, for `kernlens report` or an artifact.
    value: ${{ steps.compare.outputs.recordings }}

runs:
  using: composite
  steps:
    - name: Install kernlens
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/kernlens"
        "$RUNNER_TEMP/kernlens/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Compare with the base
      id: compare
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        SETUP: ${{ inputs.setup }}
        BASE: ${{ inputs.base }}
        FAIL_ON: ${{ inputs.fail-on }}
        STRICT: ${{ inputs.strict }}
        MAX_TIME: ${{ inputs.max-time }}
        ARGS: ${{ inputs.args }}
      run: |
        "$RUNNER_TEMP/kernlens/bin/python" "$GITHUB_ACTION_PATH/.github/action/compare.py"
