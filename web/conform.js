// The pack's entry point in the page: gives each guiding node its live view.

import { app } from "../../scripts/app.js";
import { followJobs, onChange } from "./jobs.js";
import { addLiveView, redrawViews } from "./live_view.js";
import { element, replaceStalePanels } from "./panel.js";

app.registerExtension({
  name: "conform",
  init() {
    document.head.append(element("link", { rel: "stylesheet", href: new URL("conform.css", import.meta.url) }));
  },
  setup() {
    onChange(redrawViews);
    followJobs();
  },
  nodeCreated(node) {
    if (["ConformGuidance", "ConformKSampler"].includes(node.comfyClass)) addLiveView(node);
  },
  afterConfigureGraph() {
    replaceStalePanels();
    redrawViews();
  },
});
