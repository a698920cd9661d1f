// Keeps a conversation's page live. The server renders everything but the tokens of a reply.
import "./conversation/attachments.js";
import "./conversation/drafts.js";
import "./conversation/panels.js";
import "./conversation/sending.js";
import "./conversation/stream.js";
