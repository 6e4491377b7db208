# Hides what is verified or declared to be made with AI, and blurs what only
# resembles it. Content that no rule matches is shown.
package lens.govern

version := "standard-1"

transform contains {"action": "hide", "reason": "a verified credential says it was made with generative AI"} if {
	input.level == "verified-ai"
}

transform contains {"action": "hide", "reason": "it is declared to be made with generative AI, which is not verified"} if {
	input.level == "declared-ai"
}

transform contains {"action": "blur", "reason": "it resembles AI-made content, which proves nothing"} if {
	input.level == "likely-ai"
}

allow contains "its verified history starts in a capture and has no generative step" if {
	input.level == "verified-non-generative-workflow"
}
