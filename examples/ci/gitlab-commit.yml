# Add to .gitlab-ci.yml, and put your copy of graphsafe in GRAPHSAFE. The push uses the job token:
# under Settings > CI/CD > Job token permissions, allow Git push requests to the repository.
graphsafe:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    GRAPHSAFE: git+https://HOST/OWNER/graphsafe.git@COMMIT
  before_script:
    - pip install --quiet "$GRAPHSAFE"
    - git remote set-url origin "$CI_REPOSITORY_URL"
  script:
    # A merged results pipeline starts on a merge commit, and not on the branch.
    - git checkout --quiet --detach "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-HEAD}"
    - graphsafe bot --mode commit --since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --patch-file graphsafe.patch
  allow_failure:
    exit_codes: 1
  artifacts:
    when: on_failure
    paths: [graphsafe.patch]
