FROM python:3.12-slim

# A Space runs as user 1000, who needs a home for the models.
RUN useradd --create-home --uid 1000 user
COPY ovd_zoo-*.whl /wheels/
RUN pip install --no-cache-dir /wheels/*.whl
USER user
WORKDIR /home/user

# With SYSTEM=spaces, Gradio would start a hot reloader that is meant for an app.py.
CMD ["env", "-u", "SYSTEM", "zoo", "demo", "--host", "0.0.0.0", "--port", "7860", "--memory", "8"]
