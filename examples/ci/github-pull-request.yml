# Copy to .github/workflows/graphsafe-weekly.yml, and put your copy of graphsafe in the last `uses`.
# The repository's settings must allow GitHub Actions to create pull requests.
name: graphsafe weekly
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: write
  pull-requests: write
concurrency: graphsafe-weekly
jobs:
  pull-request:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/graphsafe@COMMIT
        with:
          mode: pull-request
