// The pack's entry point in the page: gives each node its panel.

import { app } from "../../scripts/app.js";
import { addLiveView, followRuns, redrawViews } from "./live_view.js";
import { element, replaceStalePanels } from "./panel.js";

const PANELS = {
  ConformGuidance: addLiveView,
  ConformKSampler: addLiveView,
};

app.registerExtension({
  name: "conform",
  init() {
    document.head.append(element("link", { rel: "stylesheet", href: new URL("conform.css", import.meta.url) }));
    followRuns();
  },
  nodeCreated(node) {
    PANELS[node.comfyClass]?.(node);
  },
  afterConfigureGraph() {
    replaceStalePanels();
    redrawViews();
  },
});
