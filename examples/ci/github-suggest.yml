# Copy to .github/workflows/graphsafe.yml, and put your copy of graphsafe in the last `uses`.
name: graphsafe
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency: graphsafe-${{ github.ref }}
jobs:
  suggest:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/graphsafe@COMMIT
