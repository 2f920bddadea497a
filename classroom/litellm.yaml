# LiteLLM's proxy for a class; see docs/classroom.md. It reads the real key from GEMINI_API_KEY.

# List only models that LiteLLM has a price for, or their answers do not count against a cap.
model_list:
  - model_name: gemini-flash-latest
    litellm_params: {model: gemini/gemini-flash-latest}
  - model_name: gemini-flash-lite-latest
    litellm_params: {model: gemini/gemini-flash-lite-latest}
  - model_name: gemini-pro-latest
    litellm_params: {model: gemini/gemini-pro-latest}

litellm_settings:
  callbacks: [counted_requests.only]

# The magics retry by themselves, and one student's error must not pause the class.
router_settings:
  num_retries: 0
  disable_cooldowns: true

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  database_url: os.environ/DATABASE_URL
  # A reservation for each running row of --map would tell students that they are at the cap long before they are.
  disable_budget_reservation: true
