package lens.act

class(tool, paths) := result if {
	result := decision.class with input as {"tool": tool, "paths": paths} with data.projects as ["/p"]
}

test_reads_freely if class("read_text_file", ["/anywhere/notes.md"]) == "allow"

test_writes_in_a_project if class("write_file", ["/p/src/main.go"]) == "allow"

test_asks_beside_a_project if class("write_file", ["/private/a"]) == "unknown"

test_asks_without_a_path if class("write_file", []) == "unknown"

test_asks_to_move if class("move_file", ["/p/a", "/p/b"]) == "unknown"

test_asks_about_hooks if class("edit_file", ["/p/.git/hooks/pre-commit"]) == "require-approval"

test_one_secret_in_a_list if class("read_multiple_files", ["/p/a", "/p/.ENV"]) == "deny"

test_an_example_is_no_secret if class("read_file", ["/p/.env.example"]) == "allow"
