/** The steps that connect each kind of client. docs/clients has them in full. */

import { copyButton } from "./actions.js";
import { h } from "./dom.js";
import { choice } from "./widgets.js";

/** @typedef {[text: string, toCopy?: string]} Step */

/** @param {string | null} url @returns {Record<string, Step[]>} */
function stepsFor(url) {
  const publicUrl = url?.startsWith("https://") ? url : undefined;
  /** @type {Step[]} */
  const tunnel = publicUrl
    ? []
    : [
        [
          "This client needs a public URL. In your project, start a tunnel:",
          "superagent mcp tunnel start --allow-dangerous",
        ],
      ];
  const address = publicUrl ? "this URL" : "the tunnel's URL";
  /** @type {Step} */
  const consent = ["Enter a new approval code on the page that opens, tick what the client may do, and approve."];
  return {
    ChatGPT: [
      ...tunnel,
      [
        `In ChatGPT's settings, turn on developer mode, and create an app with ${address}. Choose OAuth, and leave the client id and secret empty.`,
        publicUrl,
      ],
      consent,
    ],
    Claude: [
      ...tunnel,
      [`In Claude's settings, under Connectors, add a custom connector with ${address}, and connect.`, publicUrl],
      consent,
    ],
    Grok: [...tunnel, [`At grok.com/connectors, add a custom connector with ${address}.`, publicUrl], consent],
    IDEs: [
      [
        "In your project, add Superagent to each IDE and coding CLI that is installed:",
        "superagent mcp register --allow-dangerous",
      ],
      [
        "Or name one: cursor, vscode, claude-code, codex, antigravity, windsurf or zed.",
        "superagent mcp register cursor --allow-dangerous",
      ],
    ],
    API: [
      ...tunnel,
      ["Make a token, and give it a grant under Connections:", "superagent mcp token create api --scope write"],
      [
        `In OpenAI's Responses API, add a tool of type mcp, with the token as authorization and ${address} as server_url.`,
        publicUrl,
      ],
    ],
    Remote: [
      ...tunnel,
      ["On the other machine, sign in:", `superagent mcp login ${publicUrl ?? "URL"}`],
      consent,
      ["Have the client there start this as its MCP server:", `superagent mcp bridge ${publicUrl ?? "URL"}`],
    ],
  };
}

/** @param {Step} step @param {number} at */
function step([text, toCopy], at) {
  const copyable = toCopy && h("div.copyable", {}, h("code", {}, toCopy), copyButton(toCopy, `step ${String(at + 1)}`));
  return h("li", {}, text, copyable);
}

export function clientSteps() {
  let client = "ChatGPT";
  return (/** @type {string | null} */ url) => {
    const steps = stepsFor(url);
    return [
      choice(
        "Client",
        client,
        Object.keys(steps).map((it) => [it, it]),
        (chosen) => (client = chosen),
      ),
      h("ol.steps", {}, steps[client]?.map(step)),
    ];
  };
}
