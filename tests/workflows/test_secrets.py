import pytest

from workflows.secrets import is_secret, without_secrets

SECRET = """
openai_api_key x-supabase-access-token OPENAI_API_KEY apiKey APIKey apikey apiKeys APIKeys X-Api-Key token
githubToken accesstoken oauth2_tokens password PGPASSWORD db_pass client_secret secrets Authorization cookie
aws_access_key_id aws_secret_access_key private_key_pem stripe_key credentials jwt github_pat basic_auth
auth_header database_url connection_string sentry.dsn api_key_2 token_limit_password secret_cache_key
openaikey github_tokens sas_url sql_url mysql_uri neo4j_url service_account_json customer_api_key
"""
ORDINARY = """
max_tokens maxTokens max_output_tokens tokens token_limit max_token_limit token_usage tokenizer passenger
passenger_id passport bypass compass author authority keyword keywords monkey key_points cache_key public_key
secretary user_id thread_id model path pattern langgraph_auth_user_id source step parents run_id base_url
customer_key tenant_key thread_key token_type boarding_pass
"""


def test_the_words_of_a_name_decide():
    assert [name for name in SECRET.split() if not is_secret(name)] == []
    assert [name for name in ORDINARY.split() if is_secret(name)] == []


@pytest.mark.parametrize("container", [list, tuple])
def test_secrets_are_left_out_at_any_depth_and_the_original_stays(container):
    servers = container([{"url": "https://tools.example", "headers": {"Authorization": "Bearer s"}}])
    config = {"api_key": "s", "max_tokens": 5, 7: None, "servers": servers}
    assert without_secrets(config) == {
        "max_tokens": 5,
        7: None,
        "servers": [{"url": "https://tools.example", "headers": {}}],
    }
    assert config["api_key"] == "s"
    assert servers[0]["headers"] == {"Authorization": "Bearer s"}
