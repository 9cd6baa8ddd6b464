name: rlctl
description: Reviews a pull request with rlctl, fixes what it finds, and reports on the pull request.

inputs:
  check:
    description: The shell command that runs the project's tests.
    required: true
  flags:
    description: More flags for `rlctl start`, separated by spaces.
    default: --push --comment --max-time 45m --max-wait 5m
  token:
    description: The token with which to push and to comment.
    default: ${{ github.token }}

outputs:
  id:
    description: The loop's id. Empty if the pull request's last commit is rlctl's own.
    value: ${{ steps.loop.outputs.id }}

runs:
  using: composite
  steps:
    - uses: actions/cache/restore@v6
      with:
        path: /tmp/rlctl/rlctl.db*
        key: rlctl-${{ github.event.pull_request.number }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: rlctl-${{ github.event.pull_request.number }}-
    - name: Review and fix
      id: loop
      shell: sh
      env:
        CHECK: ${{ inputs.check }}
        FLAGS: ${{ inputs.flags }}
        GITHUB_TOKEN: ${{ inputs.token }}
        HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        PR: ${{ github.event.pull_request.number }}
        RLCTL_HOME: /tmp/rlctl
      run: sh "$GITHUB_ACTION_PATH/start.sh"
    - name: Report and stop
      if: always() && steps.loop.outputs.id
      shell: sh
      env:
        ID: ${{ steps.loop.outputs.id }}
        RLCTL_HOME: /tmp/rlctl
      run: sh "$GITHUB_ACTION_PATH/stop.sh"
    - uses: actions/cache/save@v6
      if: always() && steps.loop.outputs.id
      with:
        path: /tmp/rlctl/rlctl.db*
        key: rlctl-${{ github.event.pull_request.number }}-${{ github.run_id }}-${{ github.run_attempt }}
