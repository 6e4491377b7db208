package lens.act

class(tool, args) := result if {
	call := {"tool": tool, "args": object.union({"owner": "Us", "repo": "app"}, args)}
	result := decision.class with input as call with data.repositories as ["us/*"] with data.branch_prefix as "agent/"
}

test_reads_anywhere if class("pull_request_read", {"owner": "them"}) == "allow"

test_comments_at_home if class("add_issue_comment", {}) == "allow"

test_asks_elsewhere if class("add_issue_comment", {"owner": "them"}) == "unknown"

test_commits_to_its_branch if class("push_files", {"branch": "agent/fix", "files": [{"path": "a.go"}]}) == "allow"

test_asks_about_main if class("push_files", {"branch": "main", "files": []}) == "unknown"

test_asks_about_workflows if class("push_files", {"branch": "agent/ci", "files": [{"path": ".github/workflows/a.yml"}]}) == "require-approval"

test_asks_to_merge if class("merge_pull_request", {}) == "unknown"

test_asks_about_secrets if class("list_secret_scanning_alerts", {}) == "require-approval"

test_never_deletes_a_repository if class("delete_repository", {}) == "deny"
