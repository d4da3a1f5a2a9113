// The API's own page.

import { isDark } from "./theme.js";

document.documentElement.classList.toggle("dark-mode", isDark());
// By default, Swagger UI sends the file's address to a validator on the internet.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#docs", deepLinking: true, validatorUrl: null });
