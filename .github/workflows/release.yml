name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: rustup target add "$TARGET"
      - run: scripts/archive dist "$TARGET"
      - name: Run the demo from the archive
        run: |
          tar -xz -f dist/*.tar.gz -C "$RUNNER_TEMP" --strip-components 1
          "$RUNNER_TEMP/bin/rlctl" demo
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist

  extension:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - working-directory: client/plugins/vscode
        run: npm install --ignore-scripts && npm run package
      - uses: actions/upload-artifact@v6
        with:
          name: vscode
          path: client/plugins/vscode/dist/rlctl.vsix

  release:
    needs: [archive, extension]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
