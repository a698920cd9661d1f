// What every page does with scripts. Each page also works without them.
import "./site/enhance.js";
import "./site/failures.js";
import "./site/forms.js";
import "./site/keyboard.js";
