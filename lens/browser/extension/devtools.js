chrome.devtools.panels.create("AI Lens", "", "observatory.html");
