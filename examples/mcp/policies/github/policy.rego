# For github/github-mcp-server. Copy this folder, and put your own repositories in
# data.yaml.
#
# The model reads anything. In your repositories it works on issues, pull requests
# and branches of its own. It asks before anything else, such as a merge, an
# approving review, a workflow change or a word to anyone else's repository.
package lens.act

version := "1"

reading if regex.match(`^(get|list|search|find)_|_(get|list)$`, input.tool)

reading if input.tool in {"issue_read", "issue_dependency_read", "pull_request_read"}

discussing := {
	"add_issue_comment", "add_issue_reaction", "add_issue_comment_reaction", "create_issue", "issue_write",
	"update_issue_assignees", "update_issue_body", "update_issue_labels", "update_issue_milestone", "update_issue_title",
	"create_pull_request", "update_pull_request_body", "update_pull_request_title", "request_pull_request_reviewers",
	"add_comment_to_pending_review", "add_pull_request_review_comment", "add_reply_to_pull_request_comment",
}

committing := {"create_branch", "create_or_update_file", "push_files", "delete_file"}

ours if {
	some pattern in data.repositories
	glob.match(lower(pattern), ["/"], lower(concat("/", [input.args.owner, input.args.repo])))
}

allow contains "reading" if reading

allow contains "discussing in our own repository" if {
	input.tool in discussing
	ours
}

allow contains "committing to a branch of the model's own" if {
	input.tool in committing
	ours
	startswith(input.args.branch, data.branch_prefix)
	not contains(input.args.branch, "..")
}

files contains input.args.path if input.tool in {"create_or_update_file", "delete_file"}

files contains file.path if {
	input.tool == "push_files"
	some file in input.args.files
}

require_approval contains "a workflow runs with the repository's secrets" if {
	some file in files
	contains(lower(file), ".github/")
}

require_approval contains "an alert can show the secret itself" if contains(input.tool, "secret_scanning")

deny contains "repositories are deleted by hand" if input.tool == "delete_repository"
