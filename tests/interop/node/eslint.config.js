const js = require("@eslint/js");

const readonly = (names) => Object.fromEntries(names.split(" ").map((name) => [name, "readonly"]));

module.exports = [
  js.configs.recommended,
  {
    files: ["tests/**/*.js"],
    languageOptions: { sourceType: "commonjs", globals: readonly("Buffer console process") },
  },
  {
    files: ["src/http/console/*.js"],
    languageOptions: {
      globals: readonly(
        "AbortController Event EventTarget FormData URL URLSearchParams addEventListener atob " +
          "clearTimeout document fetch localStorage location matchMedia setTimeout",
      ),
    },
    // Users' text must stay text.
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
];
