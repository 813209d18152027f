// ESLint looks at nothing above its working folder, so `lint` runs this one from the console's.

import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const message = "Only dom.js makes elements, so that whatever a client wrote stays text.";
const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "createElement", "createElementNS", "textContent"];

export default defineConfig(
  {
    files: ["*.js"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: "tsconfig.console.json", tsconfigRootDir: import.meta.dirname } },
  },
  {
    ignores: ["dom.js"],
    rules: { "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message }))] },
  },
);
