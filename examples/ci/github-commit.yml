# Copy to .github/workflows/graphsafe.yml, and put your copy of graphsafe in the last `uses`.
name: graphsafe
on: pull_request
permissions:
  contents: write
concurrency: graphsafe-${{ github.ref }}
jobs:
  commit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
      - uses: OWNER/graphsafe@COMMIT
        with:
          mode: commit
